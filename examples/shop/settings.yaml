apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront-settings
data:
  CURRENCY: EUR
  FREE_SHIPPING_FROM: "50"
  CART_URL: redis://cart:6379
