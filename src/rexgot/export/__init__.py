"""Writing predictions as lines, sheets and review sheets."""
