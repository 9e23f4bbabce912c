"""What finished parts look like on the disk, in each format. The shuffle writes by it, and all readers read by it."""
