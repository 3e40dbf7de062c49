"""The two steps of every task: experts predict constraints, and a solve fits them."""
