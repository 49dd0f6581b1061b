import argparse

from benchmarks import demo, memory, sampling, timing

BENCHMARKS = {"timing": timing, "memory": memory, "sampling": sampling, "demo": demo}

parser = argparse.ArgumentParser(prog="benchmarks", description="Run them on an idle host.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(BENCHMARKS)}")
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {', '.join(unknown)}")
for name in names:
    print(f"{name}: {BENCHMARKS[name].__doc__}")
    for line in BENCHMARKS[name].measure():
        print(f"  {line}", flush=True)
