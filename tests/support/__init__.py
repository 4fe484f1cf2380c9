"""What the tests share. It drives Driftline as a user does."""
