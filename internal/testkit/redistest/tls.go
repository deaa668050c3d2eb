package redistest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/internal/testkit/ports"
)

// TLS is a certificate that is its own authority, and that servers and clients both present.
type TLS struct {
	t                 testing.TB
	certFile, keyFile string
}

// NewTLS makes a certificate for one host name or IP address.
func NewTLS(t testing.TB, host string) TLS {
	t.Helper()
	public, private, keyErr := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	template.Subject.CommonName = "redistest"
	certificate, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, encodeErr := x509.MarshalPKCS8PrivateKey(private)
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	if err := errors.Join(keyErr, certErr, encodeErr,
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return TLS{t, certFile, keyFile}
}

// Query has the parameters of a store's URL that trust and present the certificate.
func (c TLS) Query() string {
	return url.Values{"ca_file": {c.certFile}, "cert_file": {c.certFile}, "key_file": {c.keyFile}}.Encode()
}

// Settings give a server a TLS port beside its plain one. It wants a client certificate there.
func (c TLS) Settings() (port string, settings []string) {
	port = ports.Reserve()
	return port, []string{"--tls-port", port, "--tls-cert-file", c.certFile, "--tls-key-file", c.keyFile, "--tls-ca-cert-file", c.certFile}
}

// StartSentinel runs a sentinel that names its primary by an IP address, and returns its TLS port.
func (c TLS) StartSentinel(primaryPort string) (port string) {
	c.t.Helper()
	file := filepath.Join(c.t.TempDir(), "sentinel.conf")
	if err := os.WriteFile(file, []byte("sentinel monitor main 127.0.0.1 "+primaryPort+" 1\n"), 0o600); err != nil {
		c.t.Fatal(err)
	}
	port, settings := c.Settings()
	start(c.t, []string{"redis-server", file, "--sentinel"}, append(settings, "--tls-replication", "yes"))
	return port
}

// StartTLS runs a server that wants a client certificate, and returns a URL with all
// that is needed to reach it.
func StartTLS(t *testing.T) string {
	t.Helper()
	certificate := NewTLS(t, "127.0.0.1")
	port, settings := certificate.Settings()
	Start(t, settings...)
	return "rediss://127.0.0.1:" + port + "?" + certificate.Query()
}
