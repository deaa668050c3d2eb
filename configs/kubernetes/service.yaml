apiVersion: v1
kind: Service
metadata:
  name: lastword
spec:
  selector:
    app.kubernetes.io/name: lastword
  ports:
    - name: http
      port: 80
      targetPort: http
