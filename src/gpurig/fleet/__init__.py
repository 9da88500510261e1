"""What a shared fleet needs: patience with other people's jobs, and a supply for hosts without a network."""
