# With this, a check runs all of its default rules and those of a partition.
name: partition
layers:
  parcels:
    crs: EPSG:27700
    id_column: id
    class: partition
