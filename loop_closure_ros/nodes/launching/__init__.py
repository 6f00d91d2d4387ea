"""Starting the nodes, feeding them a recording, and listening to a robot."""
