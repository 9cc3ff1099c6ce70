"""From pixels to four angles, Stokes values and false colour. Pure functions."""
