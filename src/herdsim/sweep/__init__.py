"""Many runs of one program, and one table of them.

`grid` reads the axes, and `plan` turns each point into a `job`. `pool` or `cluster` hands a job to a `worker`
process, where `point` runs it. Each outcome goes to the `journal`, and at the end through `ranking` to `tables`
and `plot`.
"""
