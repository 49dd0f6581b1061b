"""Runs each module here that has a `measure()`, which yields the lines of its result."""

import argparse
import importlib
import pkgutil

import benchmarks

names = [name for _, name, _ in pkgutil.iter_modules(benchmarks.__path__) if name != "__main__"]
modules = {name: importlib.import_module(f"benchmarks.{name}") for name in names}
BENCHMARKS = {name: module for name, module in modules.items() if hasattr(module, "measure")}

parser = argparse.ArgumentParser(prog="benchmarks", description="Run them on an idle host.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(BENCHMARKS)}")
chosen = parser.parse_args().names or list(BENCHMARKS)
if unknown := set(chosen) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {', '.join(unknown)}")
for name in chosen:
    print(f"{name}: {BENCHMARKS[name].__doc__}")
    for line in BENCHMARKS[name].measure():
        print(f"  {line}", flush=True)
