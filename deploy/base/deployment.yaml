# Written by `npm run deploy` from src/install. Change it with an overlay: see docs/operating.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: setpoint
  namespace: setpoint-system
  labels:
    app.kubernetes.io/name: setpoint
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: setpoint
  template:
    metadata:
      labels:
        app.kubernetes.io/name: setpoint
    spec:
      serviceAccountName: setpoint
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: setpoint
          matchLabelKeys:
            - pod-template-hash
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: setpoint
          matchLabelKeys:
            - pod-template-hash
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: setpoint
          image: setpoint.invalid/setpoint:0.1.0
          args:
            - run
            - --config=/etc/setpoint/setpoint.yaml
            - --cache-dir=/var/cache/setpoint
            - --listen=:9090
          ports:
            - name: metrics
              containerPort: 9090
            - name: webhooks
              containerPort: 9292
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            timeoutSeconds: 5
            periodSeconds: 5
            failureThreshold: 3
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
            periodSeconds: 15
            failureThreshold: 8
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
              ephemeral-storage: 3Gi
            limits:
              cpu: "2"
              memory: 1Gi
              ephemeral-storage: 3Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: settings
              mountPath: /etc/setpoint
              readOnly: true
            - name: setpoint-git
              mountPath: /etc/setpoint-secrets/setpoint-git
              readOnly: true
            - name: setpoint-age
              mountPath: /etc/setpoint-secrets/setpoint-age
              readOnly: true
            - name: cache
              mountPath: /var/cache/setpoint
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: settings
          configMap:
            name: setpoint
        - name: setpoint-git
          secret:
            secretName: setpoint-git
            optional: true
            defaultMode: 292
        - name: setpoint-age
          secret:
            secretName: setpoint-age
            optional: true
            defaultMode: 292
        - name: cache
          emptyDir:
            sizeLimit: 2Gi
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 512Mi
