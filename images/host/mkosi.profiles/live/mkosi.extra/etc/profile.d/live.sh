cd /data
