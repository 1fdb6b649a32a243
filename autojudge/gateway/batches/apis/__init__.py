"""Each provider's batch API, and a folder of files that serves as one."""
