name: roads
layers:
  roads:
    id_column: id
    class: network
