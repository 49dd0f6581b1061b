"""The procedures and records of trufflepig's evaluation scripts, over our workloads and grader."""
