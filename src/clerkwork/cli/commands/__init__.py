"""Each module here adds its commands to the app, and imports the library only on use."""
