import pytest
from support import require
from support.mail import MailServers, can_run_mail_servers


@pytest.fixture(scope="session")
def mail():
    require(can_run_mail_servers(), "Postfix with Dovecot, for root,")
    with MailServers() as servers:
        yield servers
