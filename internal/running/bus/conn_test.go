package bus_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

func file(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	check(os.WriteFile(path, content, 0o600))
	return path
}

// Each way to log in gives a server's settings, and the options that fit them.
var logins = map[string]func(*testing.T) (string, bus.Options){
	"password": func(*testing.T) (string, bus.Options) {
		return "authorization { user: u, password: hunter2 }", bus.Options{User: "u", Password: "hunter2"}
	},
	"token": func(*testing.T) (string, bus.Options) {
		return "authorization { token: hunter2 }", bus.Options{User: "hunter2"}
	},
	"nkey": func(t *testing.T) (string, bus.Options) {
		key := must(nkeys.CreateUser())
		return fmt.Sprintf("authorization { users: [{nkey: %s}] }", must(key.PublicKey())), bus.Options{NKey: file(t, must(key.Seed()))}
	},
	"creds": func(t *testing.T) (string, bus.Options) {
		operator, system, account, user := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateAccount()), must(nkeys.CreateUser())
		systemClaims, claims := jwt.NewAccountClaims(must(system.PublicKey())), jwt.NewAccountClaims(must(account.PublicKey()))
		claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: -1, Streams: -1, Consumer: -1}
		config := fmt.Sprintf("operator: %s\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%[2]s: %s, %s: %s}",
			must(jwt.NewOperatorClaims(must(operator.PublicKey())).Encode(operator)),
			systemClaims.Subject, must(systemClaims.Encode(operator)), claims.Subject, must(claims.Encode(operator)))
		token := must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account))
		return config, bus.Options{Creds: file(t, must(jwt.FormatUserConfig(token, must(user.Seed()))))}
	},
	"tls": func(t *testing.T) (string, bus.Options) {
		public, private, err := ed25519.GenerateKey(nil)
		check(err)
		template := &x509.Certificate{
			SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: true, BasicConstraintsValid: true,
		}
		cert := file(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))}))
		key := file(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))}))
		return fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true }", cert, key), bus.Options{TLSCert: cert, TLSKey: key, TLSCA: cert}
	},
}

func TestEachWayToLogIn(t *testing.T) {
	for name, login := range logins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, options := login(t)
			options.URL = flowtest.NewServer(t, "jetstream: true\n"+config).ClientURL()
			conn := must(bus.Connect(t.Context(), options))
			check(conn.FlowLog("f").Create(t.Context()))
			check(conn.Close())
			_, err := bus.Connect(t.Context(), bus.Options{URL: strings.Replace(options.URL, "//", "//u:hunter3@", 1)})
			if err == nil || strings.Contains(err.Error(), "hunter3") {
				t.Errorf("the wrong password gave %v", err)
			}
		})
	}
}

func TestAServerThatCannotServeSaysWhatToChange(t *testing.T) {
	for advice, c := range map[string]struct {
		config  string
		options bus.Options
	}{
		"-js":            {"", bus.Options{}},
		"--js-domain":    {"jetstream: true", bus.Options{Domain: "elsewhere"}},
		"--replicas 3":   {"jetstream: true", bus.Options{Replicas: 3}},
		"--stream-bytes": {"jetstream: true\naccounts { A { jetstream { max_bytes_required: true }, users: [{user: u}] } }\nno_auth_user: u", bus.Options{}},
	} {
		c.options.URL = flowtest.NewServer(t, c.config).ClientURL()
		conn, err := bus.Connect(t.Context(), c.options)
		if err == nil {
			err = conn.FlowLog("f").Create(t.Context())
			check(conn.Close())
		}
		if err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("got %v, want %s", err, advice)
		}
	}
}
