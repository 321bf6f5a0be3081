"""Our own optimizer: a seeded search over demonstrations, sample counts, the vote and the decision rule."""
