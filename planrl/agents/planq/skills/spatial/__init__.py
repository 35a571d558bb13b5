"""Skills that learn what actions do among kinds of cell, and search the present map."""
