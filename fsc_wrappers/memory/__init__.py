"""Windows, automata, sharing rules and encodings. Knows no environment API."""
