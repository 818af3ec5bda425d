"""What several hosts have in common. Only the folders beside this one import it."""
