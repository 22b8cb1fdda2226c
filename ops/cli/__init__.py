"""The command line. A module imports the engine inside its commands, so that starting stays quick."""
