-- Sign-in links. Only a hash of each secret is kept.
CREATE TABLE links (name VARCHAR, secret_hash VARCHAR, owner BOOLEAN, live BOOLEAN DEFAULT true);

-- Items that an annotator has been dealt and has yet to finish. A claim lapses by itself.
CREATE TABLE claims (annotator VARCHAR, queue VARCHAR, instruction_id VARCHAR, place INTEGER, until DOUBLE);

-- The share of each queue that two annotators see. The last row stands.
CREATE TABLE overlap_shares (seq INTEGER, share DOUBLE);
