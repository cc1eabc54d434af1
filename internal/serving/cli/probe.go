package cli

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

// probeCommand is the health check of an image that has no other program.
func (a *app) probeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "probe", Short: "Exit 0 if the tidemark that serves on --http is ready", Args: takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			host, port, err := net.SplitHostPort(a.settings.http)
			if err != nil {
				return wrongCallf("name the address to ask, as in: tidemark probe --http 127.0.0.1:9464")
			}
			client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{}} // never through a proxy
			response, err := client.Get("http://" + net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port) + "/readyz")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return fmt.Errorf("not ready (%s); tidemark status says why", response.Status)
			}
			return nil
		},
	}
}
