"""One module a command: settings in, a result out."""
