# Sluice needs no dynamic setting. This one keeps the server from asking Temporal's makers for new versions.
frontend.enableServerVersionCheck:
  - value: false
