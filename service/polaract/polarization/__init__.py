"""From pixels to four angles, Stokes values and false colour. Nothing here reads a file."""
