# yaml-language-server: $schema=settings.schema.json
namespace: setpoint-system

defaults:
  repo: https://git.example/team/cluster.git
  ref: main
  interval: 30s

syncs:
  - name: platform
    path: platform
    protectKinds: [Cluster.postgresql.cnpg.io]

  - name: shop
    path: apps/shop
    targetNamespace: shop
    exclude: ["ci/**"]
    ignore:
      - kind: Deployment
        name: "checkout-*"
        fields: ["spec.template.spec.containers[*].resources"]

  - name: reports
    path: apps/reports
    targetNamespace: reports
    schedule: "0 6 * * mon-fri"
    timezone: Europe/Berlin
    drift: report
