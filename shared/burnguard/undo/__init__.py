"""Save the work that an action would destroy, and bring it back.

To save: `survey` takes the guards' stakes and asks git what would really be lost (a `loss.Loss`), with the help of
`targets`, `finder` and `commits`. `save` writes that into the repository's `store`, and `retention` keeps the stores
within their age and size.
To restore: `choose` picks a save, `plan` compares it with the disk, and `restore` carries the plan out.

Nothing here knows a shell or a host. Every run of git goes through `git.Git`.
"""
