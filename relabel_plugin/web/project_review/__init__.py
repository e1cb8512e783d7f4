"""The server side of the page that reviews a project."""
