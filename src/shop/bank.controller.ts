import { Body, Controller, HttpCode, NotFoundException, Post } from '@nestjs/common';
import { ApiOperation, ApiProperty } from '@nestjs/swagger';
import { IsString } from 'class-validator';
import { OrchestratorError, OrchestratorService } from 'nestjs-tool-orchestrator';
import { type BankNotice, BankService } from './bank.service.js';

class BankNoticeDto implements BankNotice {
  @ApiProperty() @IsString() reference!: string;
  @ApiProperty() @IsString() transferId!: string;
}

@Controller('bank')
export class BankController {
  constructor(
    private readonly orchestrator: OrchestratorService,
    bank: BankService,
  ) {
    bank.webhook = (notice) => this.confirm(notice);
  }

  /** Only the bank knows the reference. With a real one, check its signature too. */
  @Post('webhook')
  @HttpCode(204)
  @ApiOperation({ summary: 'The bank confirms a transfer' })
  async confirm(@Body() { reference, transferId }: BankNoticeDto): Promise<void> {
    await this.orchestrator.settle(reference, { result: { transferId } }).catch((error: unknown) => {
      const isUnknown = error instanceof OrchestratorError && /^(?:not_found|invalid_input)$/.test(error.code);
      throw isUnknown ? new NotFoundException('No transfer has this reference.') : error;
    });
  }
}
