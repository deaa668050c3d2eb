# Traefik 3 in front of two Lastword nodes: the routes. Change the host, the nodes'
# addresses and the certificate. Add no buffering or compress middleware, since
# events must pass as they arrive.

http:
  routers:
    lastword:
      rule: Host(`lastword.example.com`) && !Path(`/metrics`)
      service: lastword
      tls: {}

  services:
    lastword:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8080
          - url: http://127.0.0.1:8081
        # Give the nodes a drain_delay above this interval.
        healthCheck:
          path: /readyz
          interval: 1s
          timeout: 3s

tls:
  certificates:
    - certFile: /etc/lastword/tls.crt
      keyFile: /etc/lastword/tls.key
