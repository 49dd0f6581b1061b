"""Failed calls, in words for people."""

from trufflebench.record.events import Call


def describe_failure(call: Call) -> str:
    """What went wrong with a call, in a line for people."""
    if call.ending == "timeout":
        return f"{call.operation} gave no answer in {call.seconds:.1f} s"
    if call.ending == "output_limit":
        return f"{call.operation} flooded its output, and was stopped"
    # Stderr first: an error too long for the budget is replaced on stdout.
    output = (call.stderr.strip() or call.stdout.strip()).decode(errors="replace")
    said = " ".join(output[:300].split()) or "no output"
    if call.return_code is None:
        return f"{call.operation} could not start: {said}"
    if call.return_code < 0:
        return f"{call.operation} was killed by signal {-call.return_code}: {said}"
    if call.return_code == 0:
        return f"{call.operation} gave no usable reply: {said}"
    return f"{call.operation} exited with {call.return_code}: {said}"
