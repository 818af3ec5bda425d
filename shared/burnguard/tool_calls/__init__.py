"""The one path of a tool call, through whichever door it comes."""
