"""Every query and stored document, with one module for each thing that is stored."""
