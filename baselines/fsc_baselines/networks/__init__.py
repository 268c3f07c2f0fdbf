"""torch modules over information states, and the action distributions that they give."""
