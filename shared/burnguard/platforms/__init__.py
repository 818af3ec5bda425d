"""What burn does with other processes on Linux and macOS. Another system needs its own version of these modules."""
