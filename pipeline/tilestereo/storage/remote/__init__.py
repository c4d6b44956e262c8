"""Files behind URLs: in buckets on S3, Google Cloud and Azure, and on web servers."""
