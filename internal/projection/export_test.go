package projection

// CloseIdleConnections makes each later use of the file open it again.
func (v *View) CloseIdleConnections() { v.db.SetMaxIdleConns(0) }
