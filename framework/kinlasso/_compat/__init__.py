"""Adapters for what release 0.1 offered and the present design has outgrown. New code uses none of it.

| Module | Keeps working |
|---|---|
| `modules` | pickles that name classes by the private modules in which they were |
| `members` | `Tasks.memo`, `Candidate.token`, `Setup.key`, `Setup.ridge`, `Job.pooled_stage` and the like |
| `strategies` | `TwoStage`, `PooledStage`, and pickles of the built-in strategies |
"""
