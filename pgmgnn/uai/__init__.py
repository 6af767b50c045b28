"""The file formats of the UAI inference competitions."""
