"""Who hears whom, and when: teams, neighbours, delay and pooling."""
