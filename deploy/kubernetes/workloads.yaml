# Made by `go generate ./deploy`. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: accounting
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-accounting
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: accounting
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-accounting
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: accounting
      app.kubernetes.io/instance: metalbus
      app.kubernetes.io/name: metalbus
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        prometheus.io/port: "9750"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: accounting
        app.kubernetes.io/instance: metalbus
        app.kubernetes.io/name: metalbus
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - serve
        - accounting
        - --config
        - /etc/metalbus/config/metalbus.yaml
        command:
        - /metalbus
        env:
        - name: STATE_DIRECTORY
          value: /var/lib/metalbus
        image: localhost/metalbus:dev
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: accounting
        ports:
        - containerPort: 9750
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 20
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          privileged: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/metalbus/config
          name: config
          readOnly: true
        - mountPath: /etc/metalbus/key
          name: key
          readOnly: true
        - mountPath: /etc/metalbus/tls
          name: tls
          readOnly: true
        - mountPath: /var/lib/metalbus
          name: state
          readOnly: false
        - mountPath: /etc/metalbus/mark
          name: mark
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      hostNetwork: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: metalbus-accounting
      volumes:
      - configMap:
          items:
          - key: metalbus.yaml
            path: metalbus.yaml
          name: metalbus
        name: config
      - name: key
        secret:
          defaultMode: 288
          items:
          - key: metalbus.key
            path: metalbus.key
          secretName: metalbus
      - name: tls
        secret:
          defaultMode: 288
          items:
          - key: ca.pem
            path: ca.pem
          secretName: metalbus
      - emptyDir: {}
        name: state
      - configMap:
          name: metalbus-mark
          optional: true
        name: mark
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: api
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-api
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: api
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-api
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: api
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-api
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: metalbus-api
subjects:
- kind: ServiceAccount
  name: metalbus-api
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: api
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-api
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: api
      app.kubernetes.io/instance: metalbus
      app.kubernetes.io/name: metalbus
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        prometheus.io/port: "9750"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: api
        app.kubernetes.io/instance: metalbus
        app.kubernetes.io/name: metalbus
    spec:
      automountServiceAccountToken: true
      containers:
      - args:
        - serve
        - api
        - --config
        - /etc/metalbus/config/metalbus.yaml
        command:
        - /metalbus
        env:
        - name: STATE_DIRECTORY
          value: /var/lib/metalbus
        image: localhost/metalbus:dev
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            sleep:
              seconds: 10
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: api
        ports:
        - containerPort: 9750
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 20
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          privileged: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/metalbus/config
          name: config
          readOnly: true
        - mountPath: /etc/metalbus/key
          name: key
          readOnly: true
        - mountPath: /etc/metalbus/tls
          name: tls
          readOnly: true
        - mountPath: /var/lib/metalbus
          name: state
          readOnly: false
        - mountPath: /etc/metalbus/mark
          name: mark
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      hostNetwork: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: metalbus-api
      volumes:
      - configMap:
          items:
          - key: metalbus.yaml
            path: metalbus.yaml
          name: metalbus
        name: config
      - name: key
        secret:
          defaultMode: 288
          items:
          - key: metalbus.key
            path: metalbus.key
          secretName: metalbus
      - name: tls
        secret:
          defaultMode: 288
          items:
          - key: ca.pem
            path: ca.pem
          secretName: metalbus
      - emptyDir: {}
        name: state
      - configMap:
          name: metalbus-mark
          optional: true
        name: mark
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: health-watcher
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-health-watcher
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: health-watcher
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-health-watcher
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: health-watcher
      app.kubernetes.io/instance: metalbus
      app.kubernetes.io/name: metalbus
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        prometheus.io/port: "9750"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: health-watcher
        app.kubernetes.io/instance: metalbus
        app.kubernetes.io/name: metalbus
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - serve
        - health-watcher
        - --config
        - /etc/metalbus/config/metalbus.yaml
        command:
        - /metalbus
        env:
        - name: STATE_DIRECTORY
          value: /var/lib/metalbus
        image: localhost/metalbus:dev
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: health-watcher
        ports:
        - containerPort: 9750
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 20
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          privileged: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/metalbus/config
          name: config
          readOnly: true
        - mountPath: /etc/metalbus/key
          name: key
          readOnly: true
        - mountPath: /etc/metalbus/tls
          name: tls
          readOnly: true
        - mountPath: /var/lib/metalbus
          name: state
          readOnly: false
        - mountPath: /etc/metalbus/mark
          name: mark
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      hostNetwork: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: metalbus-health-watcher
      volumes:
      - configMap:
          items:
          - key: metalbus.yaml
            path: metalbus.yaml
          name: metalbus
        name: config
      - name: key
        secret:
          defaultMode: 288
          items:
          - key: metalbus.key
            path: metalbus.key
          secretName: metalbus
      - name: tls
        secret:
          defaultMode: 288
          items:
          - key: ca.pem
            path: ca.pem
          secretName: metalbus
      - emptyDir: {}
        name: state
      - configMap:
          name: metalbus-mark
          optional: true
        name: mark
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: inventory
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-inventory
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: inventory
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-inventory
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: inventory
      app.kubernetes.io/instance: metalbus
      app.kubernetes.io/name: metalbus
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        prometheus.io/port: "9750"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: inventory
        app.kubernetes.io/instance: metalbus
        app.kubernetes.io/name: metalbus
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - serve
        - inventory
        - --config
        - /etc/metalbus/config/metalbus.yaml
        command:
        - /metalbus
        env:
        - name: STATE_DIRECTORY
          value: /var/lib/metalbus
        image: localhost/metalbus:dev
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: inventory
        ports:
        - containerPort: 9750
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 20
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          privileged: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/metalbus/config
          name: config
          readOnly: true
        - mountPath: /etc/metalbus/key
          name: key
          readOnly: true
        - mountPath: /etc/metalbus/tls
          name: tls
          readOnly: true
        - mountPath: /var/lib/metalbus
          name: state
          readOnly: false
        - mountPath: /etc/metalbus/mark
          name: mark
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      hostNetwork: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: metalbus-inventory
      volumes:
      - configMap:
          items:
          - key: metalbus.yaml
            path: metalbus.yaml
          name: metalbus
        name: config
      - name: key
        secret:
          defaultMode: 288
          items:
          - key: metalbus.key
            path: metalbus.key
          secretName: metalbus
      - name: tls
        secret:
          defaultMode: 288
          items:
          - key: ca.pem
            path: ca.pem
          secretName: metalbus
      - emptyDir: {}
        name: state
      - configMap:
          name: metalbus-mark
          optional: true
        name: mark
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: ip-discovery
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-ip-discovery
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: ip-discovery
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-ip-discovery
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: ip-discovery
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-ip-discovery
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: metalbus-ip-discovery
subjects:
- kind: ServiceAccount
  name: metalbus-ip-discovery
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: ip-discovery
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-ip-discovery
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: ip-discovery
      app.kubernetes.io/instance: metalbus
      app.kubernetes.io/name: metalbus
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        prometheus.io/port: "9750"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: ip-discovery
        app.kubernetes.io/instance: metalbus
        app.kubernetes.io/name: metalbus
    spec:
      automountServiceAccountToken: true
      containers:
      - args:
        - serve
        - ip-discovery
        - --config
        - /etc/metalbus/config/metalbus.yaml
        command:
        - /metalbus
        env:
        - name: STATE_DIRECTORY
          value: /var/lib/metalbus
        image: localhost/metalbus:dev
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: ip-discovery
        ports:
        - containerPort: 9750
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 20
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          privileged: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/metalbus/config
          name: config
          readOnly: true
        - mountPath: /etc/metalbus/key
          name: key
          readOnly: true
        - mountPath: /etc/metalbus/tls
          name: tls
          readOnly: true
        - mountPath: /var/lib/metalbus
          name: state
          readOnly: false
        - mountPath: /etc/metalbus/mark
          name: mark
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      hostNetwork: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: metalbus-ip-discovery
      volumes:
      - configMap:
          items:
          - key: metalbus.yaml
            path: metalbus.yaml
          name: metalbus
        name: config
      - name: key
        secret:
          defaultMode: 288
          items:
          - key: metalbus.key
            path: metalbus.key
          secretName: metalbus
      - name: tls
        secret:
          defaultMode: 288
          items:
          - key: ca.pem
            path: ca.pem
          secretName: metalbus
      - emptyDir: {}
        name: state
      - configMap:
          name: metalbus-mark
          optional: true
        name: mark
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: janitor
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-janitor
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: janitor
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-janitor
rules:
- apiGroups:
  - ""
  resourceNames:
  - metalbus-mark
  resources:
  - configmaps
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: janitor
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-janitor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: metalbus-janitor
subjects:
- kind: ServiceAccount
  name: metalbus-janitor
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: janitor
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-janitor
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: janitor
      app.kubernetes.io/instance: metalbus
      app.kubernetes.io/name: metalbus
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        prometheus.io/port: "9750"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: janitor
        app.kubernetes.io/instance: metalbus
        app.kubernetes.io/name: metalbus
    spec:
      automountServiceAccountToken: true
      containers:
      - args:
        - serve
        - janitor
        - --config
        - /etc/metalbus/config/metalbus.yaml
        command:
        - /metalbus
        env:
        - name: STATE_DIRECTORY
          value: /var/lib/metalbus
        image: localhost/metalbus:dev
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: janitor
        ports:
        - containerPort: 9750
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 20
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          privileged: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/metalbus/config
          name: config
          readOnly: true
        - mountPath: /etc/metalbus/key
          name: key
          readOnly: true
        - mountPath: /etc/metalbus/tls
          name: tls
          readOnly: true
        - mountPath: /var/lib/metalbus
          name: state
          readOnly: false
        - mountPath: /etc/metalbus/mark
          name: mark
          readOnly: true
      - args:
        - kube
        - copy-mark
        - /var/lib/metalbus/store.mark
        - --name
        - metalbus
        command:
        - /metalbus
        image: localhost/metalbus:dev
        imagePullPolicy: IfNotPresent
        name: mark
        resources:
          requests:
            cpu: 5m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          privileged: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /var/lib/metalbus
          name: state
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      hostNetwork: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: metalbus-janitor
      volumes:
      - configMap:
          items:
          - key: metalbus.yaml
            path: metalbus.yaml
          name: metalbus
        name: config
      - name: key
        secret:
          defaultMode: 288
          items:
          - key: metalbus.key
            path: metalbus.key
          secretName: metalbus
      - name: tls
        secret:
          defaultMode: 288
          items:
          - key: ca.pem
            path: ca.pem
          secretName: metalbus
      - emptyDir: {}
        name: state
      - configMap:
          name: metalbus-mark
          optional: true
        name: mark
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: networking
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-networking
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: networking
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-networking
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: networking
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-networking
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: metalbus-networking
subjects:
- kind: ServiceAccount
  name: metalbus-networking
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: networking
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-networking
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: networking
      app.kubernetes.io/instance: metalbus
      app.kubernetes.io/name: metalbus
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        prometheus.io/port: "9750"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: networking
        app.kubernetes.io/instance: metalbus
        app.kubernetes.io/name: metalbus
    spec:
      automountServiceAccountToken: true
      containers:
      - args:
        - serve
        - networking
        - --config
        - /etc/metalbus/config/metalbus.yaml
        command:
        - /metalbus
        env:
        - name: STATE_DIRECTORY
          value: /var/lib/metalbus
        image: localhost/metalbus:dev
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: networking
        ports:
        - containerPort: 9750
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 20
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          privileged: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/metalbus/config
          name: config
          readOnly: true
        - mountPath: /etc/metalbus/key
          name: key
          readOnly: true
        - mountPath: /etc/metalbus/tls
          name: tls
          readOnly: true
        - mountPath: /var/lib/metalbus
          name: state
          readOnly: false
        - mountPath: /etc/metalbus/mark
          name: mark
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      hostNetwork: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: metalbus-networking
      volumes:
      - configMap:
          items:
          - key: metalbus.yaml
            path: metalbus.yaml
          name: metalbus
        name: config
      - name: key
        secret:
          defaultMode: 288
          items:
          - key: metalbus.key
            path: metalbus.key
          secretName: metalbus
      - name: tls
        secret:
          defaultMode: 288
          items:
          - key: ca.pem
            path: ca.pem
          secretName: metalbus
      - emptyDir: {}
        name: state
      - configMap:
          name: metalbus-mark
          optional: true
        name: mark
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: pools
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-pools
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: pools
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-pools
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: pools
      app.kubernetes.io/instance: metalbus
      app.kubernetes.io/name: metalbus
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        prometheus.io/port: "9750"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: pools
        app.kubernetes.io/instance: metalbus
        app.kubernetes.io/name: metalbus
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - serve
        - pools
        - --config
        - /etc/metalbus/config/metalbus.yaml
        command:
        - /metalbus
        env:
        - name: STATE_DIRECTORY
          value: /var/lib/metalbus
        image: localhost/metalbus:dev
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: pools
        ports:
        - containerPort: 9750
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 20
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          privileged: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/metalbus/config
          name: config
          readOnly: true
        - mountPath: /etc/metalbus/key
          name: key
          readOnly: true
        - mountPath: /etc/metalbus/tls
          name: tls
          readOnly: true
        - mountPath: /var/lib/metalbus
          name: state
          readOnly: false
        - mountPath: /etc/metalbus/mark
          name: mark
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      hostNetwork: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: metalbus-pools
      volumes:
      - configMap:
          items:
          - key: metalbus.yaml
            path: metalbus.yaml
          name: metalbus
        name: config
      - name: key
        secret:
          defaultMode: 288
          items:
          - key: metalbus.key
            path: metalbus.key
          secretName: metalbus
      - name: tls
        secret:
          defaultMode: 288
          items:
          - key: ca.pem
            path: ca.pem
          secretName: metalbus
      - emptyDir: {}
        name: state
      - configMap:
          name: metalbus-mark
          optional: true
        name: mark
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: provisioning
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-provisioning
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: provisioning
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-provisioning
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: provisioning
      app.kubernetes.io/instance: metalbus
      app.kubernetes.io/name: metalbus
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        prometheus.io/port: "9750"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: provisioning
        app.kubernetes.io/instance: metalbus
        app.kubernetes.io/name: metalbus
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - serve
        - provisioning
        - --config
        - /etc/metalbus/config/metalbus.yaml
        command:
        - /metalbus
        env:
        - name: STATE_DIRECTORY
          value: /var/lib/metalbus
        image: localhost/metalbus:dev
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: provisioning
        ports:
        - containerPort: 9750
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 20
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          privileged: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/metalbus/config
          name: config
          readOnly: true
        - mountPath: /etc/metalbus/key
          name: key
          readOnly: true
        - mountPath: /etc/metalbus/tls
          name: tls
          readOnly: true
        - mountPath: /var/lib/metalbus
          name: state
          readOnly: false
        - mountPath: /etc/metalbus/mark
          name: mark
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      hostNetwork: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: metalbus-provisioning
      volumes:
      - configMap:
          items:
          - key: metalbus.yaml
            path: metalbus.yaml
          name: metalbus
        name: config
      - name: key
        secret:
          defaultMode: 288
          items:
          - key: metalbus.key
            path: metalbus.key
          secretName: metalbus
      - name: tls
        secret:
          defaultMode: 288
          items:
          - key: ca.pem
            path: ca.pem
          secretName: metalbus
      - emptyDir: {}
        name: state
      - configMap:
          name: metalbus-mark
          optional: true
        name: mark
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: remediation
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-remediation
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: remediation
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/managed-by: metalbus
    app.kubernetes.io/name: metalbus
  name: metalbus-remediation
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: remediation
      app.kubernetes.io/instance: metalbus
      app.kubernetes.io/name: metalbus
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        prometheus.io/port: "9750"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: remediation
        app.kubernetes.io/instance: metalbus
        app.kubernetes.io/name: metalbus
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - serve
        - remediation
        - --config
        - /etc/metalbus/config/metalbus.yaml
        command:
        - /metalbus
        env:
        - name: STATE_DIRECTORY
          value: /var/lib/metalbus
        image: localhost/metalbus:dev
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: remediation
        ports:
        - containerPort: 9750
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 20
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          privileged: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/metalbus/config
          name: config
          readOnly: true
        - mountPath: /etc/metalbus/key
          name: key
          readOnly: true
        - mountPath: /etc/metalbus/tls
          name: tls
          readOnly: true
        - mountPath: /var/lib/metalbus
          name: state
          readOnly: false
        - mountPath: /etc/metalbus/mark
          name: mark
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      hostNetwork: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: metalbus-remediation
      volumes:
      - configMap:
          items:
          - key: metalbus.yaml
            path: metalbus.yaml
          name: metalbus
        name: config
      - name: key
        secret:
          defaultMode: 288
          items:
          - key: metalbus.key
            path: metalbus.key
          secretName: metalbus
      - name: tls
        secret:
          defaultMode: 288
          items:
          - key: ca.pem
            path: ca.pem
          secretName: metalbus
      - emptyDir: {}
        name: state
      - configMap:
          name: metalbus-mark
          optional: true
        name: mark
