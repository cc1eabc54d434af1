package jsapi

import "testing"

func TestAServerThatIsTooOldIsRefused(t *testing.T) {
	for server, works := range map[string]bool{"1.14.0": false, "2.2.0": false, "2.9.25": false, "2.10.0": true, "2.15.0-RC.1": true, "3.0.0": true, "": true} {
		if err := checkVersion(server); (err == nil) != works {
			t.Errorf("%q: %v", server, err)
		}
	}
}
