# Moves an instance off a host that has been Critical for five minutes, if its
# tenant allows that. Apply it with the operator's context.
apiVersion: metalbus.io/v1
kind: HealthPolicy
metadata:
  name: replace-critical
spec:
  unhealthyConditions:
    - type: Healthy
      status: "False"
      reason: CriticalError
      timeout: 5m
  maxUnhealthy: 40%
  strategy: replace
  timeout: 30m
