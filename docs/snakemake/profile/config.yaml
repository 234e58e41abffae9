# Snakemake appends the job script, and reads the app's ID from standard output.
cluster: >-
  bobbin run --detach --name {name} --cpu {threads} --memory {resources.mem_mb}MiB
  --resources gpu={resources.gpu} --
cluster-status: status
cluster-cancel: cancel
cluster-cancel-nargs: 50
default-resources: [mem_mb=512, gpu=0]
jobs: 100
