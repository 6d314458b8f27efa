apiVersion: v1
kind: ConfigMap
metadata:
  name: summer-sale
data:
  banner: 20% off all sandals
