"""Where token counts come from: responses, transcripts and prices."""
