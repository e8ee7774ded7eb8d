# What every contender checks. We also run all of our default rules.
name: race
layers:
  parcels:
    crs: EPSG:27700
    id_column: id
    columns:
      id: {unique: true}
      uprn: {pattern: '^\d{1,12}$'}
      area_m2: {range: [1, 5000000]}
    geometry:
      valid: true
      extent: [0, 0, 700000, 1300000]
      unique: true
