//! No commit is lost: real kills, full disks, damage, S3 and other processes.
