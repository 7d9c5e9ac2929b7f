"""The machine and the process: devices, memory, cores, the terminal and plugins."""
